// The properties of a deal in the history.
#include <Object.mqh>

class CDealInfo : public CObject
  {
protected:
   ulong m_ticket;

public:
   void Ticket(ulong ticket) { m_ticket = ticket; }
   ulong Ticket() const { return m_ticket; }
   bool SelectByIndex(int index) { m_ticket = HistoryDealGetTicket(index); return m_ticket > 0; }

   long Order() const { return HistoryDealGetInteger(m_ticket, DEAL_ORDER); }
   long Magic() const { return HistoryDealGetInteger(m_ticket, DEAL_MAGIC); }
   long PositionId() const { return HistoryDealGetInteger(m_ticket, DEAL_POSITION_ID); }
   datetime Time() const { return (datetime)HistoryDealGetInteger(m_ticket, DEAL_TIME); }
   ENUM_DEAL_TYPE DealType() const { return (ENUM_DEAL_TYPE)HistoryDealGetInteger(m_ticket, DEAL_TYPE); }
   ENUM_DEAL_ENTRY Entry() const { return (ENUM_DEAL_ENTRY)HistoryDealGetInteger(m_ticket, DEAL_ENTRY); }
   double Volume() const { return HistoryDealGetDouble(m_ticket, DEAL_VOLUME); }
   double Price() const { return HistoryDealGetDouble(m_ticket, DEAL_PRICE); }
   double Commission() const { return HistoryDealGetDouble(m_ticket, DEAL_COMMISSION); }
   double Swap() const { return HistoryDealGetDouble(m_ticket, DEAL_SWAP); }
   double Profit() const { return HistoryDealGetDouble(m_ticket, DEAL_PROFIT); }
   string Symbol() const { return HistoryDealGetString(m_ticket, DEAL_SYMBOL); }
   string Comment() const { return HistoryDealGetString(m_ticket, DEAL_COMMENT); }
  };
